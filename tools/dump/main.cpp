#include "tools/dump/commands.hpp"

int main(int argc, char** argv) {
    using namespace streamfile::tools;
    const Program program{
        .name = "ssdump",
        .summary = "Shows what a stream file holds, and never writes to it",
        .commands = {{"cat", "Print records, a line each",
                      "ssdump shop.ss --key orders --since 15m --follow", run_cat},
                     {"info", "Show keys, space, subscriptions and dead letters, from the index",
                      "ssdump info shop.ss --json", run_info},
                     {"watch", "Show what info does, live and with rates",
                      "ssdump watch shop.ss --interval 2s", run_watch},
                     {"state", "Print the values that programs have stored",
                      "ssdump state shop.ss --prefix balance/ --json", run_state},
                     {"waiting", "List the messages that wait, until when, and why",
                      "ssdump waiting shop.ss --name shipping.orders", run_list_waiting},
                     {"trace", "Show what has happened to one message",
                      "ssdump trace shop.ss --id orders/17", run_trace},
                     {"verify", "Check every checksum, and the index against the data",
                      "ssdump verify shop.ss", run_verify},
                     {"frames", "Show the physical layout", "ssdump frames shop.ss", run_frames}},
        .default_command = "cat",
    };
    return run_program(program, argc, argv);
}
