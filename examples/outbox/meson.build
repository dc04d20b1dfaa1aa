outbox_exe = executable('outbox', 'main.cpp', dependencies: pubsub_dep)
