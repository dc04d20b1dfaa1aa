ssctl_sources = files(
  'append.cpp',
  'child_processes.cpp',
  'commit_pipeline.cpp',
  'consume.cpp',
  'convert.cpp',
  'copy.cpp',
  'grace.cpp',
  'interruption.cpp',
  'main.cpp',
  'redrive.cpp',
  'retain.cpp',
  'subscription.cpp',
)
