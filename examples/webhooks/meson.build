executable('webhooks', 'main.cpp', 'http_post.cpp', dependencies: streamfile_dep)
