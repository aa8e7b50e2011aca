/* Programs include this, but use nothing of it. */
