test_deps += tools_dep
test_sources += files(
  'cli/program_test.cpp',
  'ctl/append_test.cpp',
  'ctl/consume_test.cpp',
  'ctl/controls_test.cpp',
  'ctl/maintenance_test.cpp',
  'ctl/replica_test.cpp',
  'ctl/sharing_test.cpp',
  'ctl/state_test.cpp',
  'dump/cat_test.cpp',
  'dump/inspect_test.cpp',
  'dump/watch_test.cpp',
  'lines/input_test.cpp',
  'lines/ndjson_test.cpp',
  'text/text_test.cpp',
)
