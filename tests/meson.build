if not get_option('tests')
  subdir_done()
endif

subdir('support')
test_sources = support_sources
test_deps = [
  streamfile_dep,
  library_deps,
  json_dep,
  dependency('gmock_main'),
  cpp.find_library('rapidcheck', has_headers: 'rapidcheck.h'),
]
subdir('format')
subdir('engine')
subdir('torture')
test_sources += files('bindings/c/store_test.cpp', 'bindings/c/subscription_test.cpp')
# For the sanitizers in CI: the code with threads or with untrusted bytes.
slice_sources = test_sources + files(
  'runtime/app/embedding_test.cpp',
  'runtime/app/start_and_stop_test.cpp',
  'runtime/dispatch/lanes_test.cpp',
  'runtime/dispatch/timeouts_test.cpp',
  'runtime/dispatch/tokens_test.cpp',
  'runtime/dispatch/workers_test.cpp',
  'runtime/file_broker/shared_test.cpp',
  'runtime/pubsub/in_memory_test.cpp',
  'runtime/stdio_broker/pipeline_test.cpp',
  'runtime/stdio_broker/stage_test.cpp',
  'runtime/tasks/pool_test.cpp',
  'runtime/values/contention_test.cpp',
)
subdir('runtime')
subdir('programs')
subdir('tools')
subdir('bench')
subdir('samples')
subdir('manual')
subdir('fuzz')
subdir('runner')

shadowing_allowed = cpp.get_supported_arguments('-Wno-shadow=local', '-Wno-shadow=compatible-local')
subdir('compatibility/1.0')

test_args = [
  shadowing_allowed,
  '-DSTREAMFILE_BUILD_DIR="@0@"'.format(meson.project_build_root()),
  '-DSTREAMFILE_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
  '-DSTREAMFILE_HAS_PEERS=@0@'.format(get_option('peers')),
]

# One binary, compiled in a few large pieces with little optimisation, is quick to build.
test_settings = {
  'override_options': [quick_optimization, 'unity_size=15'],
  'include_directories': private_includes,
  'dependencies': test_deps,
}
tests_exe = executable('streamfile-tests', test_sources, cpp_args: test_args, kwargs: test_settings)
test('streamfile', tests_exe, timeout: 1200)

if get_option('b_sanitize') != 'none'
  slice_exe = executable(
    'slice-tests',
    slice_sources,
    # In the tests' own code these double the time to build, and say little of the library.
    cpp_args: [
      test_args,
      cpp.get_supported_arguments(
        '-fno-sanitize=undefined',
        '-fno-sanitize-coverage=inline-8bit-counters,pc-table',
      ),
    ],
    build_by_default: false,
    kwargs: test_settings,
  )
  alias_target('slice', slice_exe, ssctl_exe, ssdump_exe, pipeline_exe, invoicing_exe, service_exes, time_limit_exe)
endif

if get_option('pubsub')
  subdir('runtime/pubsub')
endif
