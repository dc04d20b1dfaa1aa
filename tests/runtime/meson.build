test_sources += shop_test_sources + files(
  'app/embedding_test.cpp',
  'codecs/optional_headers_test.cpp',
  'delivery/outcomes_test.cpp',
  'delivery/settlement_test.cpp',
  'dispatch/concurrency_test.cpp',
  'file_broker/failing_disk_test.cpp',
  'file_broker/file_faults_test.cpp',
  'file_broker/process_test.cpp',
  'file_broker/start_time_test.cpp',
  'file_broker/subscriptions_test.cpp',
  'operations/operations_test.cpp',
  'stdio_broker/pipeline_test.cpp',
  'stdio_broker/stage_test.cpp',
)
test_deps += [shop_dep, dependency('simdjson'), dependency('prometheus-cpp-core')]
