support_sources = files(
  'engine_fixture.cpp',
  'process.cpp',
  'runtime_fixture.cpp',
  'tapped_disk.cpp',
  'temp_dir.cpp',
  'tool_fixture.cpp',
)
