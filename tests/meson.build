if not get_option('tests')
  subdir_done()
endif

test_sources = files('support/process.cpp', 'support/temp_dir.cpp')
test_deps = [
  streamfile_dep,
  library_deps,
  json_dep,
  dependency('gmock_main'),
  cpp.find_library('rapidcheck', has_headers: 'rapidcheck.h'),
]
subdir('format')
subdir('engine')
subdir('runtime')
subdir('tools')
subdir('samples')
subdir('manual')
subdir('torture')
subdir('fuzz')

test_args = [
  cpp.get_supported_arguments('-Wno-shadow=local', '-Wno-shadow=compatible-local'),
  '-DSTREAMFILE_BUILD_DIR="@0@"'.format(meson.project_build_root()),
]

# One binary, compiled in a few large pieces with little optimisation, is quick to build.
tests_exe = executable(
  'streamfile-tests',
  test_sources,
  cpp_args: [
    test_args,
    '-DSTREAMFILE_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
    '-DSTREAMFILE_HAS_PEERS=@0@'.format(get_option('peers')),
  ],
  override_options: [quick_optimization, 'unity=on', 'unity_size=12'],
  include_directories: private_includes,
  dependencies: test_deps,
)
test('streamfile', tests_exe, timeout: 1200)

if get_option('pubsub')
  subdir('pubsub')
endif
