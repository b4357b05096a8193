#include "tools/init/data_layout.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/check.h"
#include "core/text.h"
#include "data/format.h"
#include "data/image/file_names.h"
#include "data/image/image_folder.h"
#include "data/image/image_table.h"
#include "data/table/typed_table.h"
#include "io/folder.h"
#include "io/formats/zip.h"
#include "io/memory/memory_data.h"
#include "weights/inherit_split.h"

namespace singa::init {
namespace {

using data::DataKind;
using data::DataPart;

LayerProto InputOf(const DataKind& kind, const io::Path& path, Phase phase) {
  LayerProto input;
  input.set_name("data");
  input.set_type(kind.type);
  input.add_include(phase);
  input.mutable_store_conf()->set_path(io::AbsoluteDataPath(path));
  if (!kind.backend.empty()) input.mutable_store_conf()->set_backend(kind.backend);
  return input;
}

/// Whatever its case. Empty if the folder has none of them.
io::Path FirstOf(const io::Path& folder, std::initializer_list<std::string> names) {
  std::error_code ignored;  // It may only be the parent of the data.
  const std::vector<io::Path> entries = io::EntriesOf(folder.empty() ? "." : folder, ignored);
  for (const std::string& name : names) {
    for (const io::Path& entry : entries) {
      if (Lowered(entry.filename().string()) == Lowered(name)) return folder / entry.filename();
    }
  }
  return {};
}

/// The test set that by custom lies beside or within that training set, or nothing.
io::Path CustomaryTestOf(const DataKind& kind, const io::Path& data) {
  if (kind.backend.starts_with("cifar")) return FirstOf(data, {"test_batch.bin", "test.bin"});
  const std::string name = data.filename().string();
  if (kind.type != kIdxInput || !name.starts_with("train-")) return {};
  return FirstOf(data.parent_path(), {"t10k-" + name.substr(6), "test-" + name.substr(6)});
}

/// An input for each of x_train, x_val and x_test that an .npz has, if it has the first.
std::vector<LayerProto> PartsOfArchive(const io::Path& path) {
  if (io::IsMemoryPath(path)) return {};
  const auto file = std::make_shared<const io::InputFile>(path);
  if (!io::IsZip(*file)) return {};
  const io::ZipFile archive(file);
  const auto has = [&](const std::string& name) {
    return std::ranges::count(archive.members(), name + ".npy", &io::ZipFile::Member::name) > 0;
  };
  std::vector<LayerProto> inputs;
  for (const auto& [phase, ending] :
       {std::pair<Phase, std::string>(kTrain, "_train"), {kVal, "_val"}, {kTest, "_test"}}) {
    const std::string samples = has("X" + ending) ? "X" + ending : "x" + ending;
    if (!has(samples) || !has("y" + ending) || (phase != kTrain && inputs.empty())) continue;
    ArrayProto& conf =
        *inputs.emplace_back(InputOf({kArrayInput}, path, phase)).mutable_array_conf();
    conf.set_samples(samples);
    conf.set_labels("y" + ending);
  }
  return inputs;
}

Phase PhaseOf(DataPart part) {
  if (part == DataPart::kTraining) return kTrain;
  return part == DataPart::kTesting ? kTest : kVal;
}

bool HasTableEnding(const io::Path& file) {
  const std::string ending = Lowered(file.extension());
  return ending == ".csv" || ending == ".tsv" || ending == ".txt";
}

/// Finds the parts of the data in a folder, and their labels.
class DataLayout {
 public:
  DataLayout(const InitOptions& options, std::vector<std::string>& findings)
      : options_(options), findings_(findings), root_(options.data) {
    if (tree_.IsFolder(root_) && KindOf(root_).type == kImageInput) FindParts();
    if (!parts_.contains(kTrain)) parts_ = {{kTrain, root_}};
  }

  const std::map<Phase, io::Path>& parts() const { return parts_; }

  /// Returns a kUserInput for data that shows no format.
  static DataKind KindOf(const io::Path& path) {
    return data::KindOfData(path).value_or(DataKind{kUserInput});
  }

  bool HasMasks(const io::Path& folder) const { return data::HasMaskFolders(tree_, folder); }

  /// Replaces each folder that has no classes by the table that lists its pictures, if there is
  /// one.
  void FindTables() {
    if (parts_.at(kTrain) == root_ && tree_.IsFolder(root_) && FindPartsInTables()) return;
    for (auto& [phase, path] : parts_) {
      if (!tree_.IsFolder(path)) continue;
      const bool classes = data::SubfoldersOf(tree_, data::Unwrapped(tree_, path)).size() > 1;
      if (classes && options_.targets.empty()) continue;
      if (const io::Path table = TableFor(path); !table.empty()) {
        findings_.push_back(fmt::format("{} has the labels of {}", table.string(), path.string()));
        path = table;
      }
    }
  }

 private:
  /// As train.csv and val.csv are, beside one folder of pictures.
  bool FindPartsInTables() {
    const io::Path folder = data::Unwrapped(tree_, root_);
    std::map<Phase, io::Path> tables;
    for (const io::Path& file : tree_.EntriesOf(folder)) {
      const DataPart part = data::PartNamedBy(file.stem());
      if (part == DataPart::kNone || !HasTableEnding(file) || !Lists(file, folder)) continue;
      const Phase phase = PhaseOf(part);
      if (!tables.emplace(phase, file).second) return false;
    }
    if (!tables.contains(kTrain)) return false;
    parts_ = std::move(tables);
    return true;
  }

  void FindParts() {
    const io::Path inner = data::Unwrapped(tree_, root_);
    io::Path folder = inner;
    // The parts may be within the folders of the pictures and of the masks.
    if (const auto pair = data::FindMaskFolders(tree_, inner)) folder = pair->images;
    std::map<DataPart, std::vector<io::Path>> named;
    std::vector<std::string> others;
    const std::vector<io::Path> folders = data::SubfoldersOf(tree_, folder);
    for (const io::Path& entry : tree_.EntriesOf(folder)) {
      const bool is_folder = std::ranges::count(folders, entry) > 0;
      if (!is_folder && entry.has_extension()) continue;
      const DataPart part = data::PartNamedBy(entry.filename());
      if (part != DataPart::kNone && data::NamesMasks(entry.filename())) continue;
      if (part != DataPart::kNone) named[part].push_back(entry);
      if (part == DataPart::kNone && is_folder) others.push_back(entry);
    }
    if (!named.contains(DataPart::kTraining) || AreClasses(named, folders, others.size())) {
      if (folder == inner) RequireClassesOnTop(folders);
      return;
    }
    for (const auto& [part, paths] : named) {
      Require(paths.size() == 1,
              "{} and {} seem to be the same part of the data; join them, or name one with --data",
              paths.front().string(), paths.back().string());
      Phase phase = PhaseOf(part);
      if (part == DataPart::kEvaluation && parts_.contains(kVal)) phase = kTest;
      if (parts_.contains(phase)) others.push_back(parts_[phase]);
      parts_[phase] = paths.front();
    }
    if (!others.empty())
      findings_.push_back(
          "these folders are no training, validation or test data, and are left out: " +
          ListSome(others, SIZE_MAX));
  }

  /// A folder "train" or "bullet_train" that has only pictures, beside other such, is a class.
  bool AreClasses(const std::map<DataPart, std::vector<io::Path>>& named,
                  const std::vector<io::Path>& folders, size_t others) const {
    const io::Path& train = named.at(DataPart::kTraining).front();
    if (!tree_.IsFolder(train) || KindOf(train).type != kImageInput || HasMasks(train) ||
        !data::SubfoldersOf(tree_, train).empty() || !TableFor(train).empty())
      return false;
    return folders.size() > 1 && (named.size() == 1 || others > 0);
  }

  void RequireClassesOnTop(const std::vector<io::Path>& folders) const {
    std::set<std::vector<std::string>> insides;
    for (const io::Path& folder : folders) {
      std::vector<std::string> names;
      for (const io::Path& inner : data::SubfoldersOf(tree_, folder))
        names.push_back(inner.filename());
      insides.insert(std::move(names));
    }
    if (folders.size() < 2 || insides.size() > 1 || insides.begin()->size() < 2) return;
    Require(
        options_.task == "classes",
        "{}: each of its folders has the same ones within, {}, so either could be the classes. If "
        "the outer ones are parts of the data, name one \"train\", or give it to --data; if they "
        "are the classes, say --task classes",
        root_.string(), ListSome(*insides.begin()));
  }

  /// It is within the folder or beside it, and lists only pictures of that folder.
  io::Path TableFor(const io::Path& folder) const {
    std::vector<io::Path> files = tree_.EntriesOf(data::Unwrapped(tree_, folder));
    if (folder != root_)
      std::ranges::copy(tree_.EntriesOf(folder.parent_path()), std::back_inserter(files));
    std::vector<std::pair<io::Path, data::ImageList>> tables;
    for (const io::Path& file : files) {
      if (!HasTableEnding(file) || data::IsClutter(file) ||
          Lowered(file.stem()).find("submission") != std::string::npos || !Lists(file, folder))
        continue;
      data::ImageList list =
          data::ListImages(file, {.encoding = options_.encoding, .targets = options_.targets});
      if (list.has_masks || list.has_labels()) tables.emplace_back(file, std::move(list));
    }
    const auto same = [](const data::ListedImage& a, const data::ListedImage& b) {
      return a.file == b.file && a.label == b.label && a.mask == b.mask;
    };
    for (const auto& [file, list] : tables) {
      Require(std::ranges::equal(list.images, tables.front().second.images, same),
              "{} and {} both have labels for {}; name one of them with --data",
              tables.front().first.string(), file.string(), folder.string());
    }
    return tables.empty() ? io::Path() : tables.front().first;
  }

  bool Lists(const io::Path& table, const io::Path& folder) const {
    try {
      if (!data::FindColumnOfImages(table, options_.encoding)) return false;
      const data::ImageList list =
          data::ListImages(table, {data::ListOptions::Wanted::kPictures, options_.encoding});
      return std::ranges::none_of(list.images, [&](const data::ListedImage& image) {
        return *image.file.lexically_relative(folder).begin() == ".." && tree_.IsFile(image.file);
      });
    } catch (const InputError&) {
      return false;  // It is some other text.
    }
  }

  const InitOptions& options_;
  std::vector<std::string>& findings_;
  const io::Path root_;
  const io::FileTree tree_;
  std::map<Phase, io::Path> parts_;
};

/// A list has one row for each picture, whereas ages and other small numbers repeat.
bool MostlyRepeats(const io::Table& table, const std::string& name) {
  const std::optional<size_t> place = table.Find(name);
  if (!place) return false;
  std::set<std::string_view> cells;
  for (const std::string_view cell : table.columns[*place]) cells.insert(cell);
  return 2 * cells.size() < table.rows();
}

/// A table with a column of pictures lists those, unless the user has excluded that column. Bare
/// numbers may fit pictures by chance, so they count only if nothing else is left to predict from,
/// or if the user has named the folder with both.
bool ListsImages(const io::Path& table, const InitOptions& options) {
  if (!options.texts.empty() || options.task == "forecast" ||
      (io::IsNamedAsTable(table) && !HasTableEnding(table)))
    return false;
  // A file that is no text is a table's to refuse.
  std::optional<data::ImageColumn> column =
      IfReadable([&] {
        return data::FindColumnOfImages(table, options.encoding);
      }).value_or(std::nullopt);
  if (options.targets.empty())
    return column || !(io::IsNamedAsTable(table) || io::IsMemoryPath(table));
  const auto named = [&](const std::string& name) {
    return std::ranges::count(options.ignore, Lowered(name), Lowered) > 0 ||
           std::ranges::count(options.targets, Lowered(name), Lowered) > 0;
  };
  if (!column || named(column->name)) return false;
  std::erase_if(column->others, named);
  if (column->numbers && column->repeats && !column->others.empty()) return false;
  if (!column->numbers || column->others.empty() || io::FileTree().IsFolder(options.data))
    return true;
  Require(
      MostlyRepeats(io::ReadTable(table, {.encoding = options.encoding}), column->name),
      "{0}: the numbers in \"{1}\" are also the names of pictures nearby; to train on the table, "
      "add --ignore {1}, and to train on the pictures, --ignore {2}",
      table.string(), column->name, fmt::format("{}", fmt::join(column->others, ",")));
  return false;
}

/// Returns the parts of a folder that has tables such as train.csv and test.csv, or just one table.
/// It returns none if that lists pictures, or if the folder may have classes of them instead.
std::map<Phase, io::Path> FindTableParts(const InitOptions& options, bool needs_table) {
  const io::FileTree tree;
  if (!tree.IsFolder(options.data)) return {};
  const io::Path folder = data::Unwrapped(tree, options.data);
  const std::vector<io::Path> entries = tree.EntriesOf(folder);
  if (options.targets.empty() && !needs_table &&
      (!data::SubfoldersOf(tree, folder).empty() ||
       std::ranges::any_of(entries, data::HasImageEnding)))
    return {};
  std::map<DataPart, std::vector<std::string>> named;
  for (const io::Path& file : entries) {
    if (io::IsNamedAsTable(file) && tree.IsFile(file) &&
        Lowered(file.stem()).find("submission") == std::string::npos)
      named[data::PartNamedBy(io::StemOfTable(file))].push_back(file);
  }
  if (named.size() == 1 && named.contains(DataPart::kNone))
    named[DataPart::kTraining] = named[DataPart::kNone];
  named.erase(DataPart::kNone);
  const auto lists = [&](const std::string& table) {
    return !needs_table && ListsImages(table, options);
  };
  if (!named.contains(DataPart::kTraining) ||
      std::ranges::any_of(named[DataPart::kTraining], lists))
    return {};
  std::map<Phase, io::Path> parts;
  for (const auto& [part, tables] : named) {
    Require(
        tables.size() == 1,
        "{}: any of {} could be the {} data; name one file with --data, or move the others away",
        options.data.string(), ListSome(tables),
        part == DataPart::kTraining ? "training" : "same part of the");
    parts[part == DataPart::kEvaluation && parts.contains(kVal) ? kTest : PhaseOf(part)] =
        tables.front();
  }
  return parts;
}

void RequireOptionsSuit(const DataKind& kind, const io::Path& train, const InitOptions& options,
                        bool needs_table) {
  const bool folder = kind.type != kTableInput && io::FileTree().IsFolder(train);
  Require(!needs_table || (kind.type == kTableInput && !folder),
          "{}: {} is an encoder of text, which trains on a table of texts and labels",
          train.string(), options.from.string());
  const bool lists_images = kind.type == kImageInput && !folder;
  InitOptions columns = options;
  if (kind.type == kImageInput) std::erase(columns.categorical, kMasksAsClasses);
  Require(kind.type == kTableInput ||
              (options.texts.empty() &&
               (lists_images ||
                (options.targets.empty() && options.ignore.empty() && !DescribesTable(columns)))),
          "{}: --target, --text, --ignore and the other options for columns need a table, or a "
          "folder with one that is named as in train.csv",
          train.string());
  Require(options.encoding.empty() || kind.type == kTableInput || lists_images,
          "{}: --encoding is for a table or a list of images", train.string());
  Require(kind.type == kImageInput || (!options.skip_broken && options.task != "masks"),
          "{}: --skip-broken and --task masks are for files of pictures", train.string());
}

}  // namespace

bool DescribesTable(const InitOptions& options) {
  return options.table != TableOptions() || !options.categorical.empty() ||
         !options.missing.empty() || !options.group.empty() || !options.time.empty() ||
         options.task == "forecast";
}

Survey FindInputs(const InitOptions& options, bool needs_table) {
  Survey survey;
  std::map<Phase, io::Path> parts = FindTableParts(options, needs_table);
  DataKind kind{kTableInput};
  bool masks = false;
  if (parts.empty()) {
    DataLayout layout(options, survey.findings);
    kind = DataLayout::KindOf(layout.parts().at(kTrain));
    masks = kind.type == kImageInput && options.targets.empty() &&
            (options.task == "masks" ||
             (options.task.empty() && layout.HasMasks(layout.parts().at(kTrain))));
    if (kind.type == kImageInput && !masks && !needs_table) layout.FindTables();
    parts = layout.parts();
  }
  const io::Path train = parts.at(kTrain);
  if (kind.type == kUserInput ||
      (!io::ZipAround(train).empty() && io::IsNamedAsTable(train) && io::FileTree().IsFile(train)))
    kind.type = !needs_table && ListsImages(train, options) ? kImageInput : kTableInput;
  RequireOptionsSuit(kind, train, options, needs_table);
  if (const io::Path test = CustomaryTestOf(kind, train); !test.empty()) parts.emplace(kTest, test);

  if (kind.type == kArrayInput) survey.inputs = PartsOfArchive(train);
  if (survey.inputs.empty()) survey.inputs.push_back(InputOf(kind, train, kTrain));
  for (const Phase phase : {kVal, kTest}) {
    if (parts.contains(phase)) survey.inputs.push_back(InputOf(kind, parts.at(phase), phase));
  }
  for (LayerProto& input : survey.inputs) {
    if (!options.encoding.empty()) input.mutable_store_conf()->set_encoding(options.encoding);
    if (options.table != TableOptions())
      data::ApplyTableOptions(options.table, *input.mutable_table_conf());
  }
  if (masks || options.task == "masks") survey.inputs.front().mutable_mask_conf();
  return survey;
}

}  // namespace singa::init
