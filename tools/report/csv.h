// SPDX-License-Identifier: MIT
// A table for spreadsheets and data frames. The header is its first line and every row is equally
// long, so the metadata goes into a last column, "run", in the first row alone.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "report/metadata.h"

namespace gpurt::report {

class CsvWriter {
 public:
  CsvWriter(std::ostream& out, const std::vector<std::string>& columns, const Metadata& metadata);

  // Each adds a field to the row.
  CsvWriter& text(std::string_view text);
  CsvWriter& integer(uint64_t number);
  CsvWriter& real(double number);
  CsvWriter& time_us(uint64_t ns);
  CsvWriter& blank() { return field(""); }

  // Fields that were left out are empty.
  void end_row();
  // Gives a table without rows one that holds the metadata.
  void finish();

 private:
  CsvWriter& field(std::string_view spelling);

  std::ostream& out_;
  size_t columns_;
  size_t filled_ = 0;
  std::string run_;
};

}  // namespace gpurt::report
