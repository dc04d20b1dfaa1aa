fake_machine_lib = static_library(
  'fake-machine',
  'fake_file.cpp',
  'fake_inode.cpp',
  'fake_machine.cpp',
  include_directories: private_includes,
  dependencies: [streamfile_dep, fmt_dep],
)
test_deps += declare_dependency(link_with: fake_machine_lib)
test_sources += files(
  'actor.cpp',
  'bad_bytes_test.cpp',
  'bad_pages_test.cpp',
  'failed_sync_test.cpp',
  'field_cases_test.cpp',
  'kills_test.cpp',
  'model.cpp',
  'model_of_order.cpp',
  'ordered_service.cpp',
  'queue_model.cpp',
  'queue_simulation.cpp',
  'queue_test.cpp',
  'replica_kills_test.cpp',
  'simulation.cpp',
  'simulation_test.cpp',
  'sleeper.cpp',
  'snapshot.cpp',
  'system_calls_test.cpp',
)
