ssctl_sources = files(
  'append.cpp',
  'child_processes.cpp',
  'commit_pipeline.cpp',
  'consume.cpp',
  'interruption.cpp',
  'main.cpp',
)
