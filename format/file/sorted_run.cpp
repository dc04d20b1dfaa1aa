#include "format/file/sorted_run.hpp"

namespace streamfile::detail {
namespace {

/// An inner page has at least two links, unless it is the last of its level. So no run that fits in
/// a file is higher than this.
constexpr std::uint64_t max_run_height = 64;

void encode_sorted_run(const SortedRun& run, Buffer& out) {
    out.varint(run.height);
    if (run.empty()) return;
    out.varint(to_bytes(run.id));
    out.varint(run.size_bytes);
    out.string(run.last_name);
    encode_page_link(run.root, out);
}

SortedRun decode_sorted_run(Parser& parser, Offset bound) {
    SortedRun run;
    run.height = parser.number(max_run_height);
    if (run.empty()) return run;
    run.id = Offset{parser.number(to_bytes(bound))};
    run.size_bytes = parser.number(to_bytes(bound));
    run.last_name = parser.string();
    run.root = decode_page_link(parser, bound);
    return run;
}

}  // namespace

void encode_run_list(const RunList& runs, Buffer& out) {
    out.varint(runs.size());
    for (const auto& [run, is_damaged, merge] : runs) {
        encode_sorted_run(run, out);
        out.varint(is_damaged ? 1 : 0);
        out.varint(merge ? merge->input_count : 0);
        if (!merge) continue;
        out.string(merge->next_name);
        encode_sorted_run(merge->output, out);
    }
}

RunList decode_run_list(Parser& parser, Offset bound) {
    RunList runs;
    // The number of runs, from the current one on, that an earlier run's merge has as inputs.
    std::uint64_t taken = 0;
    for (std::uint64_t left = parser.varint(); left > 0 && parser.ok(); --left) {
        ListedRun& listed = runs.emplace_back();
        listed.run = decode_sorted_run(parser, bound);
        listed.is_damaged = parser.number(1) == 1;
        parser.require(!listed.run.empty());
        if (const std::uint64_t input_count = parser.number(left); input_count > 0) {
            parser.require(input_count >= 2 && taken == 0);
            taken = input_count;
            listed.merge = {input_count, std::string{parser.string()},
                            decode_sorted_run(parser, bound)};
        }
        taken = excess(taken, 1);
    }
    return runs;
}

}  // namespace streamfile::detail
