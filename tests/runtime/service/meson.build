executable(
  'service',
  'service.cpp',
  override_options: ['optimization=1'],
  dependencies: streamfile_dep,
)
