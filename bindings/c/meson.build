public_includes += include_directories('include')
library_sources += files(
  'arguments.cpp',
  'reader.cpp',
  'status.cpp',
  'store.cpp',
  'subscription.cpp',
)
