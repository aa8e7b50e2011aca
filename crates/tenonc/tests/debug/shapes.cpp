namespace geometry {
template <class T, int Sides> struct Polygon {
  static constexpr int sides = Sides;
  T side;
  virtual T perimeter() const { return side * Sides; }
};
struct Named { const char *name = "tile"; };
struct Square : Polygon<long, 4>, virtual Named {
  enum class Fill : unsigned char { Empty, Solid = 200 } fill = Fill::Solid;
  long area(Square other, int &calls) const;
};
long Square::area(Square other, int &calls) const {
  calls++;
  return side * other.side;
}
} // namespace geometry
using namespace geometry;
int main() {
  Square square;
  square.side = 6;
  int calls = 0;
  return square.area(square, calls) != 36;
}
