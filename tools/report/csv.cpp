// SPDX-License-Identifier: MIT
#include "report/csv.h"

#include <ostream>

#include "gpurt/text.h"
#include "report/encode.h"

namespace gpurt::report {

CsvWriter::CsvWriter(std::ostream& out, const std::vector<std::string>& columns,
                     const Metadata& metadata)
    : out_(out), columns_(columns.size()), run_(csv_text(valid_utf8(metadata.text()))) {
  for (const std::string& column : columns) out_ << csv_text(column) << ',';
  out_ << "run\n";
}

CsvWriter& CsvWriter::field(std::string_view spelling) {
  out_ << spelling << ',';
  ++filled_;
  return *this;
}

CsvWriter& CsvWriter::text(std::string_view text) {
  return field(csv_text(text));
}

CsvWriter& CsvWriter::integer(uint64_t number) {
  return field(std::to_string(number));
}

CsvWriter& CsvWriter::real(double number) {
  return field(command::formatted("{:.9g}", number));
}

CsvWriter& CsvWriter::time_us(uint64_t ns) {
  return field(microseconds(ns));
}

void CsvWriter::end_row() {
  while (filled_ < columns_) blank();
  out_ << run_ << '\n';
  run_.clear();
  filled_ = 0;
}

void CsvWriter::finish() {
  if (!run_.empty()) end_row();
}

}  // namespace gpurt::report
