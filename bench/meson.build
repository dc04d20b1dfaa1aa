executable(
  'ssbench',
  'interruption.cpp',
  'main.cpp',
  'plain_system.cpp',
  'report.cpp',
  'rounds.cpp',
  'scratch_dir.cpp',
  'streamfile_system.cpp',
  'uring_system.cpp',
  'workload.cpp',
  dependencies: [tools_dep, json_dep, dependency('liburing')],
)
