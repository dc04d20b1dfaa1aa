ssbench_sources = files(
  'harness/arena.cpp',
  'harness/child_process.cpp',
  'harness/feed.cpp',
  'harness/figures.cpp',
  'harness/interruption.cpp',
  'harness/process_figures.cpp',
  'harness/raw_file.cpp',
  'harness/scratch_dir.cpp',
  'harness/workload.cpp',
  'program/arguments.cpp',
  'program/main.cpp',
  'program/report.cpp',
  'systems/plain_system.cpp',
  'systems/streamfile_system.cpp',
  'systems/uring_system.cpp',
  'works/competing.cpp',
  'works/compression.cpp',
  'works/delivery.cpp',
  'works/growth.cpp',
  'works/json_delivery.cpp',
  'works/many_keys.cpp',
  'works/many_subscriptions.cpp',
  'works/relay.cpp',
  'works/replication.cpp',
  'works/settlement_bytes.cpp',
  'works/sharing.cpp',
  'works/storage.cpp',
  'works/tail_latency.cpp',
  'works/timers.cpp',
  'works/values.cpp',
  'works/waiting.cpp',
)
ssbench_deps = [tools_dep, json_dep, library_deps, dependency('simdjson')]

if get_option('peers')
  ssbench_sources += files(
    'harness/server.cpp',
    'systems/lmdb_system.cpp',
    'systems/nats_relay.cpp',
    'systems/redis_relay.cpp',
    'systems/rocksdb_system.cpp',
    'systems/sqlite_relay.cpp',
    'systems/sqlite_system.cpp',
  )
  ssbench_deps += declare_dependency(
    compile_args: '-DSTREAMFILE_PEERS',
    dependencies: [
      cpp.find_library('rocksdb', has_headers: 'rocksdb/db.h'),
      dependency('sqlite3'),
      dependency('lmdb'),
      dependency('libnats'),
      dependency('hiredis'),
    ],
  )
endif

# What streamfile is held against runs at its best, without the assertions in its headers.
ssbench_exe = executable(
  'ssbench',
  ssbench_sources,
  cpp_args: '-DNDEBUG',
  override_options: ungrouped,
  dependencies: ssbench_deps,
  install: true,
)

if get_option('micro')
  executable(
    'ssmicro',
    'micro/block.cpp',
    'micro/c_interface.cpp',
    'micro/dispatch.cpp',
    'micro/index.cpp',
    'micro/timer_wheel.cpp',
    'harness/interruption.cpp',
    'harness/raw_file.cpp',
    'harness/scratch_dir.cpp',
    'harness/workload.cpp',
    include_directories: private_includes,
    dependencies: [tools_dep, library_deps, dependency('benchmark'), cpp.find_library('benchmark_main')],
  )
endif
