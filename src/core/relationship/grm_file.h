#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/relationship/relationship.h"

// Reads and writes GCTA's .grm.bin and .grm.N.bin files. They hold the lower triangle row by row,
// which is the same as the upper triangle column by column, as little-endian floats. Every function
// here throws FileError if a file cannot be read or written.
namespace cubreed {

/// Consecutive columns of the upper triangle, and the file that they are written to. The strips'
/// files, joined in order, make a .grm.bin.
struct Strip {
  Range columns;  // They must start and end at the edges of tiles.
  std::string path;
};

struct StripJob {
  std::vector<Strip> strips;             // In the order of their columns.
  std::function<void(double)> progress;  // Receives the fraction of the work that is done.
  std::function<void(int)> finished;     // Receives a strip's index, once its file is closed.
};

/// Computes the strips' relationships and writes their files. A cell's value is the same, bit for
/// bit, whichever other strips are computed in the same call.
void write_strips(const GenotypeView& genotypes, const RelationshipRule& rule, const StripJob& job,
                  ProductEngine& engine, Team& team);

/// Writes the upper triangle of a table.
void write_triangle(const Table& symmetric, const std::string& path, Team& team);

/// Fills both triangles. The caller has checked the file's size.
void read_triangle(const std::string& path, Matrix to, Team& team);

}  // namespace cubreed
