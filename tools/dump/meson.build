ssdump_sources = files(
  'cat.cpp',
  'findings.cpp',
  'frames.cpp',
  'info.cpp',
  'main.cpp',
  'verify.cpp',
)
