#include "tools/ctl/commands.hpp"

int main(int argc, char** argv) {
    using namespace streamfile::tools;
    const Program program{
        .name = "ssctl",
        .summary = "Changes a stream file, also while other processes use it",
        .commands = {{"append", "Append a record for each line of standard input",
                      R"(echo '{"id":7}' | ssctl append shop.ss --key orders --header trace=a1)",
                      run_append},
                     {"consume", "Run a command for each message of a key, with retries",
                      "ssctl consume shop.ss --key orders --max-attempts 3 "
                      "--dead-letter orders.dead -- ./ship.sh",
                      run_consume}},
    };
    return run_program(program, argc, argv);
}
