mod cart {
    #[inline(never)]
    pub fn add(count: usize) -> usize {
        std::iter::repeat("pear").take(count).collect::<String>().len()
    }
}

fn main() {
    println!("{}", (0..4).map(cart::add).sum::<usize>());
}
