project(
  'streamfile',
  'cpp',
  version: '1.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: [
    'cpp_std=c++20',
    'warning_level=2',
    'buildtype=release',
    # Sources that are compiled together build in half the time.
    'unity=on',
    'unity_size=28',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-Wconversion', '-Wno-sign-conversion', language: 'cpp')
add_project_arguments(
  cpp.get_supported_arguments(
    # Plain -Wshadow would also count the constants of other sources in the same group.
    '-Wshadow=local',
    '-Wno-subobject-linkage',
    # Or GCC inlines no function of a source file in position-independent code.
    '-fno-semantic-interposition',
  ),
  language: 'cpp',
)
if cpp.get_id() == 'clang'
  add_project_arguments('-Wthread-safety', language: 'cpp')
  # Clang 19 finds a deprecated call inside libstdc++ 12's own stable_sort. GCC checks for real ones.
  add_project_arguments('-Wno-deprecated-declarations', language: 'cpp')
endif

if get_option('assertions')
  add_project_arguments('-DSTREAMFILE_ASSERTIONS', language: 'cpp')
endif

# These libraries are headers only.
foreach header, package : {
  'tl/expected.hpp': 'libexpected-dev',
  'date/date.h': 'libhowardhinnant-date-dev',
  'boost/crc.hpp': 'libboost-dev',
}
  if not cpp.has_header(header)
    error(header, 'is missing: install', package)
  endif
endforeach
if not cpp.has_header('utf8cpp/utf8.h') and not cpp.has_header('utf8.h')
  error('utfcpp is missing: install libutfcpp-dev')
endif
threads_dep = dependency('threads')
fmt_dep = dependency('fmt')
if get_option('prefer_static')
  # Distributions leave fmt's static library out, and its headers can do without.
  fmt_dep = declare_dependency(
    compile_args: '-DFMT_HEADER_ONLY',
    dependencies: fmt_dep.partial_dependency(compile_args: true, includes: true),
  )
endif
library_deps = [
  threads_dep,
  fmt_dep,
  dependency('liburing'),
  dependency('libxxhash'),
  dependency('libzstd'),
]

# For code whose speed does not matter.
quick_optimization = 'optimization=' + (get_option('optimization') == '0' ? '0' : '1')

# For code that uses simdjson. In a group of sources GCC stops inlining it, which halves its speed.
ungrouped = cpp.get_id() == 'gcc' ? ['unity=off'] : []

# Private headers are included by their path from here, which shows the layer they belong to.
private_includes = include_directories('.')
public_includes = []
library_sources = []
subdir('format')
subdir('engine')
subdir('runtime')
subdir('bindings/c')

# A wheel holds the Python package, and nothing else.
is_wheel = get_option('python') and not get_option('tools') and not get_option('tests')

streamfile_lib = static_library(
  'streamfile',
  library_sources,
  gnu_symbol_visibility: 'inlineshidden',
  include_directories: [private_includes, public_includes],
  dependencies: library_deps,
  # A subproject would otherwise get its parent's setting.
  override_options: meson.is_subproject() ? ['unity=on', 'unity_size=28'] : [],
  install: not meson.is_subproject() and not is_wheel,
)
streamfile_dep = declare_dependency(
  link_with: streamfile_lib,
  include_directories: public_includes,
  dependencies: threads_dep,
  version: meson.project_version(),
)
meson.override_dependency('streamfile', streamfile_dep)
subdir('runtime/pubsub')

if meson.is_subproject()
  subdir_done()
endif
if get_option('python')
  subdir('bindings/python')
endif
if is_wheel
  subdir_done()
endif
subdir('packaging')

if get_option('tools') or get_option('tests')
  json_dep = dependency('nlohmann_json')
  subdir('tools')
  subdir('bench')
  subdir('examples')
  subdir('packaging/man')
  subdir('tests')
endif
