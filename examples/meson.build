subdir('bank')
subdir('jobs')
subdir('pipeline')
subdir('shipping')
subdir('webhooks')
# Only the tests need a C compiler.
if get_option('tests')
  add_languages('c', native: false)
  subdir('invoicing')
endif
if get_option('pubsub')
  subdir('outbox')
  subdir('payments')
endif
