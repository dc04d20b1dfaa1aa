if not get_option('pubsub')
  subdir_done()
endif

# Find the client with CMake, because pkg-config cannot cope with Abseil's graph of dependencies.
google_dep = dependency(
  'google_cloud_cpp_pubsub',
  method: 'cmake',
  modules: 'google-cloud-cpp::pubsub',
  include_type: 'system',
)

# Google's client may come with its own copies of other libraries, so only the code in google/ sees
# its headers.
google_part = static_library(
  'streamfile-google',
  'google/ack_sender.cpp',
  'google/authority.cpp',
  'google/calls.cpp',
  'google/google_service.cpp',
  'google/streaming_pull.cpp',
  'google/topic_publisher.cpp',
  # Without this, Abseil's headers call functions that a release build of it lacks.
  cpp_args: '-DNDEBUG',
  gnu_symbol_visibility: 'inlineshidden',
  include_directories: [private_includes, public_includes],
  dependencies: [google_dep, fmt_dep],
)
# This library is static only, since it uses symbols that the core's shared library hides.
pubsub_lib = static_library(
  'streamfile-pubsub',
  'broker/held_messages.cpp',
  'broker/provision.cpp',
  'broker/pubsub_broker.cpp',
  'broker/response.cpp',
  'broker/subscriber.cpp',
  'service/memory_service.cpp',
  'service/message.cpp',
  gnu_symbol_visibility: 'inlineshidden',
  include_directories: [private_includes, public_includes],
  link_whole: google_part,
  dependencies: [streamfile_dep, fmt_dep],
  install: not meson.is_subproject(),
)
pubsub_dep = declare_dependency(
  link_with: pubsub_lib,
  dependencies: [streamfile_dep, google_dep.partial_dependency(link_args: true, links: true)],
  version: meson.project_version(),
)
meson.override_dependency('streamfile-pubsub', pubsub_dep)
