#include "cli/parser.h"

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdio>

#include "cli/completion.h"
#include "cli/table_options.h"
#include "singa/core/version.h"
#include "singa/net/registry.h"

namespace singa::cli {
namespace {

using Command = int (*)(const Arguments&);

std::string NotEmpty(const std::string& value) { return value.empty() ? "the name is empty" : ""; }

class Parser {
 public:
  explicit Parser(Arguments defaults) : arguments_(std::move(defaults)) {
    app_.set_version_flag("--version", fmt::format("singa {}", Version()));
    app_.require_subcommand(0, 1);
    app_.footer(
        "Run 'singa COMMAND --help' for a command's options.\n"
        "Exit status: 0 done; 1 the run failed; 2 bad input; 75 or 130 stopped, with a "
        "checkpoint.");

    AddInitCommand();
    CLI::App& train = AddJobCommand("train", "Train a job, and write its run folder", Train);
    train.add_option("-o,--out", arguments_.out, "The run folder (default: runs/<name>)")
        ->type_name("DIR");
    auto* resume = train.add_flag("--resume", arguments_.resume,
                                  "Continue the run, or start it if there is none");
    train
        .add_flag("--overwrite", arguments_.overwrite,
                  "Replace the folder's run, once the new one finishes")
        ->excludes(resume);
    train
        .add_option(
            "--folds", arguments_.folds,
            "Cross-validate: train K times, and test each model on the fold that it has not seen")
        ->check(CLI::Range(2, 1000).description(""))
        ->type_name("K");

    CLI::App& test = AddModelCommand("test", "Measure a model on every sample of a data set", Test);
    test.add_option("DATA", arguments_.inputs,
                    "A data file or folder (default: the job's test or validation data)")
        ->expected(0, 1)
        ->type_name("");
    test.add_option("--labels", arguments_.labels, "The IDX or .npy file with the labels of DATA")
        ->type_name("FILE");
    test.add_flag("--generate", arguments_.test_answers,
                  "Also answer each chat, and give the share of exact matches")
        ->excludes("--labels");
    AddTextOption(test);
    AddColumnsOption(test, "--target", arguments_.init.targets,
                     "For an encoder of text, the columns with the labels");
    test.add_flag("--importance", arguments_.importance,
                  "Also measure how much the model depends on each column of a table")
        ->excludes("--labels", "--generate");
    AddEncodingOption(test);
    AddTableOptions(test, arguments_.init.table);

    AddPredictCommand();
    AddGenerateCommand();
    AddTokenizeCommand();
    AddCheckCommand();

    CLI::App& bench = AddJobCommand("bench", "Time the training step on one resident batch", Bench);
    bench.add_flag("--layers", arguments_.layers, "Also time each layer, and the wait for data");
    bench
        .add_option("--trace", arguments_.trace,
                    "Write the layers' times for Perfetto; implies --layers")
        ->check(NotEmpty)
        ->type_name("FILE");
    bench.add_option("--seconds", arguments_.seconds, "How long to measure (default: 3)")
        ->check(CLI::Range(0.0, 86400.0).description(""))
        ->type_name("S");

    AddReportCommand();
    AddOnnxCommands();
    AddLayersCommand();
    AddDevicesCommand();
  }

  int Run(int argc, char** argv) {
    const std::span<char* const> words(argv + 1, argc - 1);
    if (!words.empty() && words[0] == std::string_view("__complete")) {
      PrintCompletions(app_, words.subspan(1));
      return 0;
    }
    if (IsOldSpelling(words)) return RunOldSpelling(words, arguments_);
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const std::vector<CLI::App*> chosen = app_.get_subcommands();
      if (chosen.empty() && argc > 1) {
        std::vector<std::string> names;
        for (const CLI::App* each : app_.get_subcommands({})) names.push_back(each->get_name());
        throw InputError(fmt::format("\"{}\" is not a command; the commands are {} and {}", argv[1],
                                     fmt::join(names.begin(), names.end() - 1, ", "),
                                     names.back()));
      }
      throw InputError(fmt::format("{}\nsee 'singa {} --help'", error.what(),
                                   chosen.empty() ? "" : chosen.front()->get_name()));
    }
    for (const std::string& plugin : arguments_.plugins) LoadPlugin(plugin);
    if (command_ != nullptr) return command_(arguments_);
    fmt::print(stderr, "{}", app_.help());
    return kExitBadInput;
  }

 private:
  CLI::App& AddPlainCommand(const char* name, const char* summary, Command command) {
    CLI::App& app = *app_.add_subcommand(name, summary);
    app.callback([this, command] { command_ = command; });
    app.add_flag("--json", arguments_.json, "Print the result as one JSON object");
    return app;
  }

  /// One that runs a net.
  CLI::App& AddCommand(const char* name, const char* summary, Command command) {
    CLI::App& app = AddPlainCommand(name, summary, command);
    app.add_option("--set", arguments_.overrides,
                   "Change a field of the job, such as updater.momentum=0.9 or "
                   "layer.data.store_conf.batchsize=32")
        ->allow_extra_args(false)
        ->type_name("FIELD=VALUE");
    AddPluginOption(app);
    app.add_option("--device", arguments_.device.name,
                   "auto, cpu or cuda:N; to train also cuda:0,1, cuda:all or cluster")
        ->check(NotEmpty)
        ->type_name("NAME");
    app.add_option("--threads", arguments_.device.threads,
                   "CPU threads of each worker (default: its share of the cores)")
        ->check(CLI::Range(1, 1024).description(""))
        ->type_name("N");
    return app;
  }

  CLI::App& AddJobCommand(const char* name, const char* summary, Command command) {
    CLI::App& app = AddCommand(name, summary, command);
    app.add_option("JOB", arguments_.file, "The job file")->required()->type_name("");
    app.add_option("--workers", arguments_.cluster.workers,
                   "Workers that share each batch (default: one per device)")
        ->check(CLI::Range(1, 4096).description(""))
        ->type_name("N");
    app.add_option("--weights", arguments_.weights,
                   "Start from the values in this model or safetensors file")
        ->type_name("MODEL");
    app.add_flag("--overcommit", arguments_.cluster.overcommit,
                 "Go on even if the job needs more memory than the machine has");
    return app;
  }

  CLI::App& AddModelCommand(const char* name, const char* summary, Command command) {
    CLI::App& app = AddCommand(name, summary, command);
    app.add_option("MODEL", arguments_.file,
                   "A model file, a run or model folder, or hf:OWNER/NAME")
        ->required()
        ->type_name("");
    app.get_option("--set")->description(
        "Change a layer of the model, or its precision, deterministic or optimize");
    return app;
  }

  void AddPluginOption(CLI::App& app) {
    app.add_option("--plugin", arguments_.plugins,
                   "Load a shared library with layers or other types of your own")
        ->allow_extra_args(false)
        ->type_name("FILE");
  }

  void AddEncodingOption(CLI::App& app) {
    app.add_option("--encoding", arguments_.encoding,
                   "That of a text, table or list, such as windows-1252 (default: UTF-8)")
        ->check(NotEmpty)
        ->type_name("NAME");
  }

  void AddTextOption(CLI::App& app) {
    AddColumnsOption(app, "--text", arguments_.init.texts,
                     "The columns of a table that are free text; for an encoder, one or a pair");
  }

  void AddInitCommand() {
    CLI::App& app = AddPlainCommand("init", "Write a job that suits some data", Init);
    InitOptions& options = arguments_.init;
    app.add_option("--data", options.data,
                   "Chats, texts, a table, a folder, zip or list of images, arrays or records")
        ->required()
        ->type_name("PATH");
    AddColumnsOption(app, "--target", options.targets, "The columns of a table to predict");
    AddColumnsOption(app, "--ignore", options.ignore, "Columns to leave out");
    AddTextOption(app);
    app.add_option("--from", options.from, "A model to fine-tune, such as hf:OWNER/NAME")
        ->type_name("MODEL");
    app.add_flag("--full", options.full, "Train all of the model, and not only adapters or a head");
    AddPixelScaling(app, options.mean, options.deviation);
    app.add_flag("--skip-broken", options.skip_broken, "Leave out pictures that cannot be read");
    app.add_option(
           "--task", options.task,
           "classes, multi-label, regression, forecast, masks, text or chat (default: inferred)")
        ->check(NotEmpty)
        ->type_name("TASK");
    AddEncodingOption(app);
    AddTableOptions(app, options.table);
    AddRoleOptions(app, options);
    app.add_option("-o,--out", arguments_.out, "The job file to write")
        ->required()
        ->type_name("JOB");
  }

  void AddReportCommand() {
    CLI::App& app = AddCommand("report", "Write one HTML page about some runs", WriteReport);
    app.remove_option(app.get_option("--set"));
    app.add_option("RUN", arguments_.inputs, "Run folders, which may be in progress")
        ->required()
        ->type_name("");
    app.add_option("-o,--out", arguments_.out, "The page to write")->required()->type_name("FILE");
    app.add_flag("--no-test", arguments_.no_test,
                 "Do not test the models: no confusion matrix, mistakes or answers");
  }

  void AddPredictCommand() {
    CLI::App& app =
        AddModelCommand("predict", "Print a model's result for each sample, as CSV", Predict);
    app.add_option("INPUT", arguments_.inputs, "Data files, images, or folders or lists of images")
        ->type_name("");
    CLI::Option* const named = app.add_option("--input", arguments_.named_inputs,
                                              "Instead, the data of one of several input layers")
                                   ->allow_extra_args(false)
                                   ->type_name("NAME=FILE");
    app.add_option("--output", arguments_.outputs,
                   "Print this layer's output, or what this loss judges")
        ->allow_extra_args(false)
        ->type_name("LAYER");
    app.add_flag("--embed", arguments_.embed, "Print the features that the model's head reads")
        ->excludes("--output");
    AddTextOption(app);
    app.add_option("--top", arguments_.top, "Only the likeliest classes, or tokens")
        ->check(CLI::Range(1, 1 << 24).description(""))
        ->type_name("K");
    app.add_option("--keep", arguments_.keep, "Repeat this column of a table in the output")
        ->allow_extra_args(false)
        ->type_name("COLUMN")
        ->excludes(named);
    AddEncodingOption(app);
    AddTableOptions(app, arguments_.init.table);
    CLI::Option* const out =
        app.add_option("-o,--out", arguments_.out, "The folder to write masks to")
            ->type_name("DIR");
    app.add_flag("--overwrite", arguments_.overwrite, "Write masks even if that folder has files")
        ->needs(out);
    app.add_flag("--jsonl", arguments_.jsonl,
                 "Print a JSON object for each sample, on a line of its own")
        ->excludes("--json");
  }

  void AddCheckCommand() {
    CLI::App& app = AddJobCommand(
        "check", "Validate a job and its data, and print its shapes and costs", Check);
    app.add_flag("--gradients", arguments_.gradients,
                 "Instead, check each layer's gradients by finite differences");
    app.add_option("--gpu-gib", arguments_.gpu_gib,
                   "Say whether it fits a GPU with this much memory, which need not be here")
        ->check(CLI::Range(0.001, 1e6).description(""))
        ->type_name("X")
        ->excludes("--gradients", "--device");
    app.add_option("--graph", arguments_.graph,
                   "Write the net, as the workers share it, for Graphviz")
        ->check(NotEmpty)
        ->type_name("FILE");
    const auto assume = [&](const char* option, const char* field, double least, const char* help) {
      app.add_option_function<double>(
             option,
             [this, field](double value) {
               arguments_.overrides.push_back(fmt::format("cluster.hardware.{}={}", field, value));
             },
             help)
          ->check(CLI::Range(least, 1e9).description(""))
          ->type_name("X");
    };
    assume("--bandwidth-gbps", "bandwidth_gbps", 1e-6,
           "Predict for this many Gbit/s per worker (default: 10)");
    assume("--latency-us", "latency_us", 0,
           "Predict for this many microseconds per message (default: 50)");
    assume("--gflops", "gflops", 1e-6, "Predict for this many GFLOP/s per worker (default: 1000)");
  }

  void AddTokenizeCommand() {
    CLI::App& app = AddPlainCommand("tokenize", "Print the tokens of a text or of chats", Tokenize);
    app.add_option("MODEL", arguments_.file, "A language model, or a folder with a tokenizer.json")
        ->required()
        ->type_name("");
    app.add_option("FILE", arguments_.inputs, "A text, or chats")
        ->required()
        ->expected(1)
        ->type_name("");
    app.add_flag("--lines", arguments_.lines,
                 "Print a JSON object for each chat, or each {\"text\": ...}, of the file");
    AddEncodingOption(app);
  }

  void AddGenerateCommand() {
    CLI::App& app = AddModelCommand("generate", "Sample text from a language model", Generate);
    GenerateOptions& options = arguments_.generate;
    auto* prompt =
        app.add_option("--prompt", options.prompt, "The text to go on from")->type_name("TEXT");
    auto* chat = app.add_option_function<std::string>(
                        "--chat", [this](const std::string& text) { arguments_.chat = text; },
                        "Instead, a user's turn to answer, through the chat template")
                     ->excludes(prompt)
                     ->type_name("TEXT");
    auto* prompts = app.add_option("--prompts", arguments_.prompts,
                                   "Instead, a file of chats, or a text with a prompt on each line")
                        ->check(NotEmpty)
                        ->excludes(prompt, chat)
                        ->type_name("FILE");
    app.add_option_function<std::string>(
           "--system", [this](const std::string& text) { arguments_.system = text; },
           "The system turn of --chat, or of each of --prompts")
        ->type_name("TEXT");
    AddEncodingOption(app);
    app.get_option("--encoding")->needs(prompts);
    app.get_option("--json")->description(
        "Print a JSON object for each prompt, on a line of its own");
    app.add_option("--length", options.length, "The most tokens to add (default: 200)")
        ->type_name("N");
    app.add_option("--temperature", options.temperature,
                   "Lower is more predictable, and 0 takes the likeliest token (default: 1, but 0 "
                   "for a chat without --top-k or --top-p)")
        ->type_name("T");
    app.add_option("--top-k", options.top_k,
                   "Draw among this many of the likeliest tokens (default: all)")
        ->type_name("K");
    app.add_option("--top-p", options.top_p,
                   "Draw among the likeliest tokens that have this probability in all (default: 1)")
        ->type_name("P");
    app.add_option("--repetition-penalty", options.repetition_penalty,
                   "Above 1, makes the tokens that the text already has less likely (default: 1)")
        ->type_name("X");
    app.add_option("--stop", options.stop, "End before this text; may be repeated")
        ->allow_extra_args(false)
        ->type_name("TEXT");
    app.add_option("--seed", options.seed, "Fixes the text (default: 0)")->type_name("N");
    app.add_flag_callback(
        "--no-cache", [&options] { options.cache = false; },
        "Compute the whole text again for each token");
  }

  static void AddPixelScaling(CLI::App& command, std::vector<float>& mean,
                              std::vector<float>& deviation) {
    command
        .add_option("--mean", mean, "What the imported net has subtracted from pixels of 0 to 1")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("R,G,B");
    command.add_option("--std", deviation, "What it has then divided them by")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("R,G,B");
  }

  void AddOnnxCommands() {
    CLI::App& in = AddPlainCommand("import", "Make a model of an ONNX file", Import);
    in.add_option("FILE", arguments_.file, "The ONNX file")->required()->type_name("");
    in.add_option("-o,--out", arguments_.out, "The model to write")->required()->type_name("MODEL");
    ImportOptions& options = arguments_.import_options;
    auto* classifier = in.add_flag_callback(
        "--classifier", [&options] { options.classifies = true; },
        "The output scores classes: predict their softmax");
    in.add_flag_callback(
          "--no-classifier", [&options] { options.classifies = false; },
          "Predict the output as it is")
        ->excludes(classifier);
    in.add_option("--shape", options.input_shape,
                  "The shape of a sample, if the graph leaves it open")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->type_name("C,H,W");
    in.add_option("--until", options.until, "End at this tensor (default: the graph's output)")
        ->type_name("TENSOR");
    in.add_flag("--preprocess", options.preprocess,
                "Take pictures, and prepare them as the files beside FILE say");
    AddPixelScaling(in, options.mean, options.deviation);

    CLI::App& out = AddPlainCommand("export", "Write a model for another program", Export);
    out.add_option("MODEL", arguments_.file, "A model file, or a run folder for its best model")
        ->required()
        ->type_name("");
    out.add_option("-o,--out", arguments_.out, "The file to write, or for hf and peft the folder")
        ->required()
        ->type_name("PATH");
    out.add_option("--format", arguments_.format,
                   "Default: gguf for a name that ends so, else onnx")
        ->transform(CLI::IsMember({"onnx", "hf", "peft", "gguf"}, CLI::ignore_case))
        ->type_name("NAME");
    out.add_option("--dtype", arguments_.dtype,
                   "The type of a language model's weights (default f32)")
        ->transform(CLI::IsMember({"f32", "bf16", "f16", "q8_0"}, CLI::ignore_case))
        ->type_name("NAME");
    AddPluginOption(out);
  }

  void AddLayersCommand() {
    CLI::App& app =
        AddPlainCommand("layers", "List the types that a job can name, with their options", Layers);
    app.add_option("TYPE", arguments_.inputs, "Only these")->type_name("");
    AddPluginOption(app);
  }

  void AddDevicesCommand() {
    CLI::App& app = AddPlainCommand("devices", "List the CPU and the GPUs, or test them", Devices);
    auto* test = app.add_flag("--self-test", arguments_.self_test,
                              "Check a device's results against plain code on the CPU");
    app.add_option("--device", arguments_.device.name, "cpu or cuda:N (default: every GPU)")
        ->type_name("NAME")
        ->needs(test);
    app.add_flag("--quick", arguments_.quick, "Leave out the large shapes")->needs(test);
    app.add_option("--only", arguments_.only,
                   "ops, fusion, replay or training; with TEXT, the checks whose name has it")
        ->type_name("GROUP[:TEXT]")
        ->needs(test);
    app.add_option("--timeout", arguments_.timeout, "The time for one check (default: 120)")
        ->check(CLI::Range(0.0, 86400.0).description(""))
        ->type_name("S")
        ->needs(test);
    app.add_option("--report-from", arguments_.report_from)->group("")->needs(test);
  }

  CLI::App app_{"singa trains neural networks from job files.", "singa"};
  Arguments arguments_;
  Command command_ = nullptr;
};

}  // namespace

int RunCommandLine(int argc, char** argv, Arguments defaults) {
  return Parser(std::move(defaults)).Run(argc, argv);
}

Job ReadJob(const Arguments& arguments) {
  std::vector<std::string> overrides = arguments.overrides;
  if (!arguments.weights.empty()) {
    // Absolute, so that no first character can be taken for the start of a list or a quotation.
    const std::string& name = arguments.weights;
    overrides.push_back("checkpoint_path=" + (name.starts_with("hf:")
                                                  ? name
                                                  : std::filesystem::absolute(name).string()));
    overrides.emplace_back("step=");
  }
  return Job::FromFile(arguments.file, overrides);
}

}  // namespace singa::cli
