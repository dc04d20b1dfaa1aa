manual_source = custom_target(
  input: files(
    '../../README.md',
    '../../docs/embedding.md',
    '../../docs/pipelines.md',
    '../../docs/pubsub.md',
    '../../docs/queues.md',
    '../../docs/replication.md',
    '../../docs/retention.md',
    '../../docs/retries.md',
    '../../docs/state.md',
    '../../docs/store.md',
    '../../docs/subscriptions.md',
    '../../docs/testing.md',
  ),
  output: 'manual.cpp',
  command: [find_program('extract.py'), meson.project_source_root(), '@INPUT@'],
  capture: true,
)

# It is compiled and not linked, since the stand-ins have no bodies.
static_library(
  'manual',
  manual_source,
  override_options: ['optimization=0'],
  include_directories: private_includes,
  dependencies: test_deps,
)
