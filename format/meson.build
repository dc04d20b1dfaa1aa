public_includes += include_directories('include')
library_sources += files(
  'block.cpp',
  'checksum.cpp',
  'file_header.cpp',
  'frame.cpp',
  'headers.cpp',
  'index_run.cpp',
  'name.cpp',
  'retention_entry.cpp',
  'table.cpp',
)
