ssdump_sources = files(
  'cat.cpp',
  'frames.cpp',
  'info.cpp',
  'main.cpp',
  'metrics.cpp',
  'overview_json.cpp',
  'screen.cpp',
  'state.cpp',
  'trace.cpp',
  'verify.cpp',
  'waiting.cpp',
  'watch.cpp',
)
