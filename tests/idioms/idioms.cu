#include "cxx_idioms.h"

int main() {
    return use_every_cxx_idiom();
}
