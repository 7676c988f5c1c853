#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/relationship/relationship.h"

// GCTA's .grm.bin and .grm.N.bin hold the lower triangle row by row, as little-endian floats. That
// is the upper triangle column by column. Everything here throws FileError.
namespace cubreed {

/// Whole columns of the upper triangle, which are one stretch of a .grm.bin, and a file for them.
struct Strip {
  Range columns;  // They start and end with a tile.
  std::string path;
};

struct StripJob {
  std::vector<Strip> strips;             // In the order of their columns.
  std::function<void(double)> progress;  // Gets the share that is done.
  std::function<void(int)> finished;     // Gets a strip's position, once its file is closed.
};

/// Each cell has the same bits whichever other strips are made with it.
void write_strips(const GenotypeView& genotypes, const RelationshipRule& rule, const StripJob& job,
                  ProductEngine& engine, Team& team);

/// Writes the upper triangle of a table.
void write_triangle(const Table& symmetric, const std::string& path, Team& team);

/// Fills both triangles. The caller has checked the file's size.
void read_triangle(const std::string& path, Matrix to, Team& team);

}  // namespace cubreed
