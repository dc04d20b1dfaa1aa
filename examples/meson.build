subdir('bank')
subdir('pipeline')
subdir('shipping')
if get_option('pubsub')
  subdir('outbox')
  subdir('payments')
endif
