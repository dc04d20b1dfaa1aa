ssdump_sources = files(
  'cat.cpp',
  'frames.cpp',
  'info.cpp',
  'main.cpp',
  'overview_json.cpp',
  'screen.cpp',
  'state.cpp',
  'verify.cpp',
  'watch.cpp',
)
