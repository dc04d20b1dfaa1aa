test_sources += files(
  'commit_test.cpp',
  'copy_test.cpp',
  'damage_test.cpp',
  'engine_test.cpp',
  'failure_test.cpp',
  'growth_test.cpp',
  'open_test.cpp',
  'processes_test.cpp',
  'reader_test.cpp',
  'retention_test.cpp',
  'space_test.cpp',
  'tapped_disk.cpp',
)
