test_sources += files(
  'errors/assert_test.cpp',
  'errors/result_test.cpp',
  'file/block_test.cpp',
  'file/file_header_test.cpp',
  'file/frame_test.cpp',
  'file/index_run_test.cpp',
  'file/table_test.cpp',
  'headers/headers_test.cpp',
  'pipe/pipe_line_test.cpp',
  'seastreamer/envelope_test.cpp',
  'text/time_text_test.cpp',
)
