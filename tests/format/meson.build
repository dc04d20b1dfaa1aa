test_sources += files(
  'file/encoding_test.cpp',
  'headers/headers_test.cpp',
  'pipe/pipe_line_test.cpp',
  'text/time_text_test.cpp',
)
