package main

func Example() {
	main()
	// Output: [[4 6] [8 14]]
}
