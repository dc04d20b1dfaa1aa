# What `meson install` gives besides the static library and the tools.

version = meson.project_version().split('.')
exports = meson.current_source_dir() / 'exports.map'
shared_lib = shared_library(
  'streamfile',
  link_whole: streamfile_lib,
  link_args: '-Wl,--version-script=' + exports,
  link_depends: exports,
  dependencies: library_deps,
  version: meson.project_version(),
  # A minor release may add fields to a struct, so programs are compiled again for it.
  soversion: version[0] + '.' + version[1],
  install: true,
)

foreach layer : ['format', 'engine', 'runtime', 'bindings/c']
  install_subdir(
    meson.project_source_root() / layer / 'include/streamfile',
    install_dir: get_option('includedir'),
    exclude_files: get_option('pubsub') ? [] : ['pubsub_broker.hpp'],
  )
endforeach
install_data('../LICENSE', install_dir: get_option('datadir') / 'doc/streamfile')

# What a program must link besides libstreamfile.a.
private_libraries = (get_option('prefer_static') ? [] : ['fmt']) + ['uring', 'xxhash', 'zstd']
private_link_args = []
foreach name : private_libraries
  private_link_args += '-l' + name
endforeach

pkgconfig = import('pkgconfig')
pkgconfig.generate(
  shared_lib,
  description: 'Append-only message streams in one file, with a subscriber runtime',
  libraries: threads_dep,
  # Not as requirements, which would make users of the shared library install their headers.
  # A C compiler does not add the last two by itself.
  libraries_private: private_link_args + ['-lstdc++', '-lm'],
)
if get_option('pubsub')
  pkgconfig.generate(
    name: 'streamfile-pubsub',
    description: 'The broker for Google Pub/Sub, with the static streamfile that it needs',
    libraries: [
      '-L${libdir}',
      '-lstreamfile-pubsub',
      '-l:libstreamfile.a',
      library_deps,
      google_dep.partial_dependency(link_args: true, links: true),
    ],
  )
endif

cmake_dir = get_option('libdir') / 'cmake/streamfile'
to_prefix = '.'
foreach folder : cmake_dir.split('/')
  to_prefix = to_prefix / '..'
endforeach
foreach name : ['streamfile-config.cmake', 'streamfile-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    format: 'cmake@',
    configuration: {
      'VERSION': meson.project_version(),
      'SOVERSION': version[0] + '.' + version[1],
      'PRIVATE_LIBRARIES': ';'.join(private_libraries),
      'TO_PREFIX': to_prefix,
      'INCLUDEDIR': get_option('includedir'),
    },
    install_dir: cmake_dir,
  )
endforeach
