#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "singa/core/configurable.h"
#include "singa/core/export.h"
#include "singa/core/shape.h"
#include "singa/data/field.h"

namespace singa {

/// Samples of your own, for an input layer. singa shuffles, batches, shards and standardises them.
///
/// Hand one to Job::WithData, or register the class and name it in the layer's `user_type`. What a
/// member throws ends the run and reaches the caller; throw InputError for bad data.
class SINGA_API DataSource : public Configurable {
 public:
  static constexpr Extension kExtends = Extension::kDataSource;

  struct Info {
    int64_t size = 0;  ///< The number of samples.
    Shape sample = {};
    /// That of one sample's label: `Shape()` for a class. Nothing if there are no labels.
    std::optional<Shape> label = {};
    /// More parts of each sample, which layers read as "input:name". They are not standardised.
    std::vector<FieldSpec> fields = {};
  };

  /// Comes first, once for each run and input layer that uses the source.
  virtual Info Open() = 0;
  /// Fills `values`, in row-major order. Several threads may call at once, in any order. A run
  /// repeats and resumes exactly if an index always gives the same values.
  virtual void ReadSample(int64_t index, std::span<float> values) const = 0;
  /// The same for a label. All are read, and checked, before the first step. The default throws.
  virtual void ReadLabel(int64_t index, std::span<float> values) const;
  /// The same for the field of that number, into zeros. If the field varies, it returns how many
  /// positions it has filled, and otherwise anything. The defaults throw.
  virtual int64_t ReadReals(int64_t index, size_t field, std::span<float> values) const;
  virtual int64_t ReadIntegers(int64_t index, size_t field, std::span<int64_t> values) const;
};

/// Samples that it holds in memory. It never changes, so threads and runs may share it.
class SINGA_API MemoryData final : public DataSource {
 public:
  /// `samples` are any number of that shape, one after another. `labels` has as many values for
  /// each, or is empty. Throws InputError if the sizes do not fit.
  MemoryData(const Shape& sample, std::vector<float> samples, std::vector<float> labels = {});

  Info Open() override { return info_; }
  void ReadSample(int64_t index, std::span<float> values) const override;
  void ReadLabel(int64_t index, std::span<float> values) const override;

 private:
  Info info_;
  std::vector<float> samples_, labels_;
};

}  // namespace singa
