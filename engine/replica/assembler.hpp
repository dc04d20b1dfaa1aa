#pragma once

#include <streamfile/inspect.hpp>

#include "engine/copy/new_file.hpp"
#include "engine/replica/generation.hpp"
#include "format/replica/piece.hpp"

namespace streamfile::detail {

/// Puts a file together from the pieces of a generation. Its frames lie where they did in the
/// original, so nothing in them needs to be decoded.
class Assembler {
public:
    /// The file is meant to get the name `path`.
    Assembler(Environment environment, std::filesystem::path path, const GenerationName& generation)
        : environment_(std::move(environment)), path_(std::move(path)), generation_(generation) {}

    /// Adds the next piece, which lies at `local`. Returns what state it proves to be in. Unless
    /// that is `listed`, the file is spoilt.
    Result<PieceState> add(const PieceName& piece, const std::filesystem::path& local);
    /// Makes the file end with the last commit at or before `time`, which must be in the last
    /// piece, and gives it its name. Returns the time of that commit.
    Result<Timestamp> finish(Timestamp time, const Progress& progress);

private:
    /// Reads from a piece. After an I/O error it returns 0, and sets `is_unreadable_`.
    std::size_t read(File& from, Offset offset, std::span<char> into);
    Result<void> create(Format format, const std::filesystem::path& local);
    Result<PieceState> copy_piece(File& from, const PieceName& piece,
                                  const std::filesystem::path& local);
    /// Returns whether the chunks are as they were written.
    Result<bool> copy_chunks(File& from, const PieceName& piece, const PieceHeader& header);
    /// Returns the end and the time of the last commit at or before `time`.
    Result<std::pair<LogEnd, Timestamp>> find_end(Timestamp time);
    Result<void> write_slots(const LogEnd& end);
    [[nodiscard]] tl::unexpected<Error> does_not_fit() const;

    Environment environment_;
    std::filesystem::path path_;
    GenerationName generation_;
    std::optional<NewFile> file_;
    Buffer chunk_;
    bool is_unreadable_ = false;
    Offset written_behind_{};
    PieceName last_;
    LogEnd end_;
    /// The checkpoints that the pieces name, and the last one that a piece with holes names.
    std::vector<Offset> checkpoints_;
    Offset needed_checkpoint_{};
};

}  // namespace streamfile::detail
