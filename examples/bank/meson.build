bank_exe = executable('bank', 'main.cpp', dependencies: [streamfile_dep, json_dep])
