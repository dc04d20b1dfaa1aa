test_sources += shop_test_sources + files(
  'app/embedding_test.cpp',
  'app/prometheus_test.cpp',
  'broker/completions_test.cpp',
  'codecs/codecs_test.cpp',
  'delivery/outcomes_test.cpp',
  'delivery/settlement_test.cpp',
  'dispatch/batches_test.cpp',
  'dispatch/tokens_test.cpp',
  'dispatch/workers_test.cpp',
  'file_broker/failing_disk_test.cpp',
  'file_broker/file_faults_test.cpp',
  'file_broker/process_test.cpp',
  'file_broker/start_time_test.cpp',
  'file_broker/subscriptions_test.cpp',
  'file_broker/timelines_test.cpp',
  'operations/operations_test.cpp',
  'persistence/entries_test.cpp',
  'persistence/range_set_test.cpp',
  'pubsub/in_memory_test.cpp',
  'stdio_broker/pipeline_test.cpp',
  'stdio_broker/stage_test.cpp',
  'subscription/middleware_test.cpp',
  'testing/test_app_test.cpp',
  'timers/timer_wheel_test.cpp',
  'values/bank_test.cpp',
  'values/contention_test.cpp',
  'values/handler_values_test.cpp',
)
test_deps += [shop_dep, dependency('simdjson'), dependency('prometheus-cpp-core')]

# The Pub/Sub broker over its in-memory service. It needs no client of Google's, so it is tested
# in every build, also under the sanitizers.
in_memory_pubsub_lib = static_library(
  'in-memory-pubsub',
  '../../runtime/pubsub/broker/held_messages.cpp',
  '../../runtime/pubsub/broker/provision.cpp',
  '../../runtime/pubsub/broker/pubsub_broker.cpp',
  '../../runtime/pubsub/broker/response.cpp',
  '../../runtime/pubsub/broker/subscriber.cpp',
  '../../runtime/pubsub/service/memory_service.cpp',
  '../../runtime/pubsub/service/message.cpp',
  override_options: [quick_optimization],
  include_directories: private_includes,
  dependencies: [streamfile_dep, fmt_dep],
)
test_deps += declare_dependency(link_with: in_memory_pubsub_lib)
