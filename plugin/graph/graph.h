// The graph that rewrites work on. Nothing of TensorFlow is included; optimizer.cc converts.

#ifndef TENON_PLUGIN_GRAPH_GRAPH_H_
#define TENON_PLUGIN_GRAPH_GRAPH_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace tenon::graph {

enum class Type { kFloat, kBool, kInt32, kInt64, kResource, kVariant, kOther };

struct Node;

// An output of a node, or for kControl its having run.
struct Edge {
  static constexpr int kControl = -1;

  bool is_control() const { return port == kControl; }
  Type type() const;
  bool operator==(const Edge& other) const { return node == other.node && port == other.port; }
  bool operator<(const Edge& other) const;

  Node* node;
  int port = 0;
};

// A boolean reads as an integer and a float as its bits. Nodes stand for their definitions.
using Attribute = std::variant<int64_t, std::string, Type, std::vector<int64_t>, std::vector<Type>,
                               std::vector<Node*>>;

struct Node {
  // An attribute that the node lacks reads as 0 or empty.
  template <typename T>
  T Get(const std::string& name) const {
    const auto found = attributes.find(name);
    const T* value = found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
    return value ? *value : T();
  }
  void Set(const std::string& name, Attribute value) {
    attributes[name] = changes[name] = std::move(value);
  }

  // Notes, for profiles, that this node does the work of `part` as well.
  void Absorb(const Node& part);

  int data_inputs() const;
  bool has_controls() const { return data_inputs() < static_cast<int>(inputs.size()); }

  int id;  // Its place in the graph.
  std::string name, op, device;
  std::vector<Edge> inputs;  // Control edges come last.
  std::vector<Type> output_types;
  std::map<std::string, Attribute> attributes, changes;
  std::optional<std::vector<int64_t>> integers;  // Of a small integer Const.
  bool on_device = false;
  bool must_stay = false;  // Fed, fetched or run for its effect: its name and outputs are fixed.
  bool is_fetched = false;
  bool may_wait = false;         // For something that no edge shows, as a dequeue does.
  bool releases = false;         // May end such a wait, as an enqueue does.
  bool writes_in_place = false;  // Into a tensor that others may read, such as a v1 variable.
  bool removed = false;

  // These hold from one Graph::Index to the next change.
  std::vector<Node*> users;  // One for each edge.
  // Equal for two nodes only if, in any iteration of any loop, both run or neither does.
  int condition = 0;
};

class Graph {
 public:
  // The name is made unique.
  Node& Add(const std::string& name, const std::string& op, const std::string& device);

  // Refreshes `users` and `condition`, and returns the nodes with each after its inputs, a
  // loop's back edges aside. Returns none if there is no such order.
  std::vector<Node*> Index();

  // Makes every user of a key use its value instead.
  void Redirect(const std::map<Edge, Edge>& moved);

  std::deque<Node> nodes;

 private:
  std::map<std::string, int> names_;
};

inline bool IsBackEdge(const Edge& edge) {
  return edge.node->op == "NextIteration" || edge.node->op == "RefNextIteration";
}

// Whether `producer` can become part of `user`, its only user, with nothing else the wiser.
bool CanAbsorb(const Node& user, const Node& producer);

}  // namespace tenon::graph

#endif  // TENON_PLUGIN_GRAPH_GRAPH_H_
