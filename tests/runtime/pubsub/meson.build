consumer_exe = executable('consumer', 'consumer.cpp', dependencies: pubsub_dep)

# As in the broker, only one part sees the client's headers.
fake_service_lib = static_library(
  'fake-service',
  'fake_service.cpp',
  cpp_args: '-DNDEBUG',
  override_options: ['optimization=0'],
  include_directories: private_includes,
  dependencies: google_dep,
)

# Google's client brings OpenTelemetry's SDK with it, so the tests of traces are built here too.
opentelemetry_dep = dependency(
  'opentelemetry-cpp',
  method: 'cmake',
  modules: [
    'opentelemetry-cpp::trace',
    'opentelemetry-cpp::in_memory_span_exporter',
  ],
  include_type: 'system',
)
tracing_tests_lib = static_library(
  'tracing-tests',
  '../app/opentelemetry_test.cpp',
  include_directories: private_includes,
  dependencies: [streamfile_dep, fmt_dep, opentelemetry_dep, dependency('gmock')],
)

# Meson does not run these: they need the emulator that `./dev test-pubsub` starts.
pubsub_tests_exe = executable(
  'pubsub-tests',
  '../../support/runtime_fixture.cpp',
  '../../support/process.cpp',
  '../../support/temp_dir.cpp',
  'emulator_test.cpp',
  'outcomes_test.cpp',
  'processes_test.cpp',
  'protocol_test.cpp',
  'pubsub_test.cpp',
  'relay.cpp',
  'rules_test.cpp',
  cpp_args: test_args,
  include_directories: private_includes,
  link_with: fake_service_lib,
  link_whole: tracing_tests_lib,
  dependencies: [checkout_dep, pubsub_dep, fmt_dep, dependency('gmock_main')],
)
alias_target('pubsub-programs', pubsub_tests_exe, consumer_exe, outbox_exe, payments_exe, ssctl_exe)
