program_deps = [streamfile_dep, fmt_dep]

# CLI11 takes long to compile with full optimisation, and runs only once, at a program's start.
command_line_lib = static_library(
  'command-line',
  'cli/command_line.cpp',
  override_options: [quick_optimization],
  include_directories: private_includes,
  dependencies: [program_deps, dependency('CLI11')],
)
tools_lib = static_library(
  'tools',
  'cli/diagnostics.cpp',
  'cli/findings.cpp',
  'cli/output.cpp',
  'cli/program.cpp',
  'dump/report.cpp',
  'lines/kcat_parser.cpp',
  'lines/ndjson_parser.cpp',
  'lines/record_formatter.cpp',
  'lines/record_parser.cpp',
  'text/escape.cpp',
  'text/quantity.cpp',
  'text/signal_name.cpp',
  'text/table.cpp',
  'text/time.cpp',
  cpp_args: '-DSTREAMFILE_VERSION="@0@"'.format(meson.project_version()),
  override_options: ungrouped,
  link_with: command_line_lib,
  include_directories: private_includes,
  dependencies: [program_deps, dependency('simdjson')],
)
tools_dep = declare_dependency(
  link_with: tools_lib,
  include_directories: private_includes,
  dependencies: program_deps,
)

subdir('ctl')
subdir('dump')
ssctl_exe = executable('ssctl', ssctl_sources, dependencies: tools_dep, install: true)
ssdump_exe = executable('ssdump', ssdump_sources, dependencies: [tools_dep, json_dep], install: true)
