support_sources = files(
  'engine_test.cpp',
  'process.cpp',
  'runtime_test.cpp',
  'tapped_disk.cpp',
  'temp_dir.cpp',
  'tool_test.cpp',
)
