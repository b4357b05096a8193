#pragma once

// The families of published encoders of texts and images. Each has a file that builds any size from
// a config.json.

#include <optional>
#include <string>
#include <vector>

#include "models/settings.h"

namespace singa::models {

/// The top-level layers of a classifier that have weights: its last, and in some families one
/// before.
inline constexpr const char* kHeadLayer = "head";
inline constexpr const char* kPreHeadLayer = "pre_head";

struct Encoder {
  /// Two patterns for a tensor: its name in a published classifier, and in singa.
  struct Name {
    std::string published, own;
  };

  /// A layer or block that puts out images, which are so many times smaller than the input.
  struct Stage {
    std::string layer;
    int64_t stride = 1;
  };

  std::string layers;  ///< Those of the block, as in a job. They end in one vector for each sample.
  std::vector<Name> names;  ///< The first that fits applies.
  /// Its classifier's class in transformers. It is empty for a model of timm.
  std::string classifier = {};
  std::string prefix = {};         ///< What the names in a model without a head lack.
  std::string before_head = {};    ///< The layers between the block and a classifier's last one.
  int64_t max_tokens = 0;          ///< Of a text. It is 0 for a model of images.
  int64_t patch_size = 0;          ///< That of a vision transformer, and otherwise 0.
  std::vector<Stage> stages = {};  ///< Of a convolutional net: the last of each size, in order.

  bool reads_text() const { return max_tokens > 0; }
  /// Returns nothing for a tensor that has no place in it.
  std::optional<std::string> OwnName(const std::string& published) const;
  std::optional<std::string> PublishedName(const std::string& own) const;
};

Encoder Bert(const Settings& config);
Encoder DistilBert(const Settings& config);
Encoder Roberta(const Settings& config);
Encoder Vit(const Settings& config);
Encoder Dinov2(const Settings& config);
Encoder ResNet(const Settings& config);
Encoder ConvNext(const Settings& config);

// These take the "architecture" of a model of timm, and return nothing if it is of another family.

std::optional<Encoder> TimmResNet(const std::string& architecture);
std::optional<Encoder> TimmConvNext(const std::string& architecture);
std::optional<Encoder> TimmEfficientNet(const std::string& architecture);
std::optional<Encoder> TimmMobileNetV3(const std::string& architecture);

/// The values of model_type that EncoderOf knows.
std::vector<std::string> EncoderTypes();

/// Returns nothing if the config.json is neither of those nor one of timm. Throws InputError for a
/// setting or an architecture that singa lacks.
std::optional<Encoder> EncoderOf(const Settings& config);

/// The last layer of a classifier.
std::string HeadOf(int64_t outputs);

/// Returns the type, with any conf, of the activation that the key names.
std::string ActivationOf(const Settings& config, const std::string& key, const std::string& usual);

}  // namespace singa::models
