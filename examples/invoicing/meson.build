invoicing_exe = executable(
  'invoicing',
  'main.c',
  c_args: ['-Wpedantic', '-Wconversion'],
  override_options: ['c_std=c11', 'unity=off'],
  dependencies: streamfile_dep,
)
