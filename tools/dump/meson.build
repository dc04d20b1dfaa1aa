ssdump_sources = files(
  'cat.cpp',
  'frames.cpp',
  'info.cpp',
  'main.cpp',
  'overview_json.cpp',
  'screen.cpp',
  'verify.cpp',
  'watch.cpp',
)
