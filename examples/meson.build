subdir('bank')
subdir('jobs')
subdir('pipeline')
subdir('shipping')
subdir('webhooks')
if get_option('pubsub')
  subdir('outbox')
  subdir('payments')
endif
