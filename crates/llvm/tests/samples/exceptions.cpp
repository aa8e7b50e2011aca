// Landing pads, comdats and virtual tables.
struct Base {
    virtual ~Base();
    virtual int size() const { return 1; }
};

struct Derived : Base {
    int size() const override { return 2; }
};

void use(Base &);

template <class T> inline int measure() {
    static T shared;
    T local;
    try {
        use(local);
        use(shared);
    } catch (const Base &thrown) {
        return thrown.size();
    } catch (int) {
        throw;
    }
    return 0;
}

int run() { return measure<Derived>(); }
