#pragma once

#include <fstream>
#include <string>
#include <vector>

#include "core/products.h"

// GCTA's .grm.bin and .grm.N.bin hold the lower triangle row by row, as little-endian floats. That
// is the upper triangle column by column. Everything here throws FileError.
namespace cubreed {

class GrmFileSink final : public Sink {
 public:
  explicit GrmFileSink(const std::string& path);
  void begin(const Tile& tile) override;
  void write(const Block& block) override;
  void end(const Tile& tile) override;

 private:
  std::ofstream file_;
  Tile tile_;
  std::vector<float> cells_;  // Of the tile.
};

/// Writes the upper triangle of a table.
void write_triangle(const Table& symmetric, const std::string& path, Team& team);

/// Fills both triangles. The caller has checked the file's size.
void read_triangle(const std::string& path, Matrix to, Team& team);

}  // namespace cubreed
