project(
  'streamfile',
  'cpp',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['cpp_std=c++20', 'warning_level=2', 'buildtype=release'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-Wconversion', '-Wno-sign-conversion', language: 'cpp')
# Where sources are compiled together, each sees the constants of the others.
if get_option('unity') == 'off'
  add_project_arguments('-Wshadow', language: 'cpp')
endif

# These libraries are headers only.
foreach header, package : {
  'tl/expected.hpp': 'libexpected-dev',
  'utf8.h': 'libutfcpp-dev',
  'date/date.h': 'libhowardhinnant-date-dev',
  'boost/crc.hpp': 'libboost-dev',
}
  if not cpp.has_header(header)
    error(header, 'is missing: install', package)
  endif
endforeach
threads_dep = dependency('threads')
fmt_dep = dependency('fmt')
library_deps = [
  threads_dep,
  fmt_dep,
  dependency('liburing'),
  dependency('libxxhash'),
  dependency('libzstd'),
]

# For code whose speed does not matter.
quick_optimization = 'optimization=' + (get_option('optimization') == '0' ? '0' : '1')

# Private headers are included by their path from here, which shows the layer they belong to.
private_includes = include_directories('.')
public_includes = []
library_sources = []
subdir('format')
subdir('engine')
subdir('runtime')

streamfile_lib = static_library(
  'streamfile',
  library_sources,
  include_directories: [private_includes, public_includes],
  dependencies: library_deps,
)
streamfile_dep = declare_dependency(
  link_with: streamfile_lib,
  include_directories: public_includes,
  dependencies: threads_dep,
)
json_dep = dependency('nlohmann_json')

subdir('tools')
subdir('bench')
subdir('examples')
subdir('tests')
